// Prints the median milliseconds that Ajv takes to parse and validate the result on standard input.
const Ajv = require("ajv/dist/2020");

const validate = new Ajv().compile(JSON.parse(process.argv[2]));
const body = require("fs").readFileSync(0);
const times = Array.from({ length: 15 }, () => {
  const began = performance.now();
  if (!validate(JSON.parse(body).structuredContent)) throw new Error("an honest result was refused");
  return performance.now() - began;
});
console.log(times.sort((a, b) => a - b)[7]);
