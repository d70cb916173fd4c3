// Ajv as an oracle. Each line is a schema and some values, and its answer is their verdicts, or null if it fails.
const load = require("module").createRequire(require("path").join(__dirname, "../../bench/"));
const options = { strict: false, validateSchema: false, validateFormats: false, logger: false };
const [ajv2020, ajv2019, ajv7] = ["ajv/dist/2020", "ajv/dist/2019", "ajv"].map((name) => load(name));

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [{ $schema = "2020", ...schema }, values] = JSON.parse(line);
  const Ajv = $schema.includes("2020") ? ajv2020 : $schema.includes("2019") ? ajv2019 : ajv7;
  let verdicts = null;
  try {
    const validate = new Ajv({ ...options, meta: false, allErrors: true }).compile(schema);
    verdicts = values.map((value) => validate(value));
  } catch {}
  console.log(JSON.stringify(verdicts));
});
