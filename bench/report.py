"""Writes results as Markdown tables and a plot."""

from collections import Counter

from matplotlib.figure import Figure as Canvas

from .families import HEADLINE

_OURS = {"default": "Schemaward", "lifted": "Schemaward, inspector's limits lifted"}


def _table(heading, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [heading, ["---"] * len(heading), *rows]) + "\n"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def figures_table(figures):
    def row(each):
        target = f"at most {each.at_most}" if each.at_most else f"at least {each.at_least}" if each.at_least else ""
        amounts = (f"{_number(amount)} {each.unit}" for amount in (each.ours, each.theirs))
        return each.work, each.against, *amounts, _number(each.ratio), target + (": missed" if each.missed else "")

    return _table(["Work", "Against", "Ours", "Theirs", "Ratio", "Target"], map(row, figures))


def hosts_table(rows):
    return _table(["Client", "Cases", "Hangs or dies without the proxy", "With it"], rows)


def _cell(ran):
    if "seconds" not in ran:
        return "-"
    outcome = f"{ran['layer']}: {ran['outcome']}" if "layer" in ran else ran["outcome"]
    return f"{outcome}, {_number(ran['seconds'] * 1e3)} ms, {ran['peak_mb']} MB"


def _runs(row):
    return {name: row[key] for key, name in _OURS.items()} | row["peers"]


def cases_table(rows):
    cells = ([row["family"], f"{row['size']:,}", *map(_cell, _runs(row).values())] for row in rows)
    return _table(["Family", "Size", *_runs(rows[0])], cells)


def summary_table(rows):
    def summary(name):
        runs = [_runs(row)[name] for row in rows]
        ends = Counter("wrong" if each.get("wrong") else each.get("layer", each["outcome"]) for each in runs)
        counts = (["right", "verdict"], ["inspector"], ["budget"], ["cap", "skipped"], ["error", "crash"], ["wrong"])
        return (
            name,
            *(sum(ends[end] for end in group) for group in counts),
            max(each.get("peak_mb", 0) for each in runs),
        )

    heading = ["", "Right verdict", "Inspector", "Budget", "Hit the cap", "Error", "Wrong", "Most MB"]
    return _table(heading, map(summary, _runs(rows[0])))


def plot(rows, path):
    ladder = [row for row in rows if row["family"] == HEADLINE]
    axes = Canvas((8, 4.2), 110, layout="constrained").subplots()
    for name in _runs(ladder[0]):
        points = [(row["size"], ran) for row in ladder if "seconds" in (ran := _runs(row)[name])]
        style = (
            {"color": "black", "linewidth": 2, "linestyle": "--" if "lifted" in name else "-"} if "ward" in name else {}
        )
        (line,) = axes.plot(
            [size for size, _ in points], [ran["seconds"] for _, ran in points], marker=".", label=name, **style
        )
        for size, ran in points:
            if ran["outcome"] in ("cap", "error", "crash"):
                axes.plot(size, ran["seconds"], "x", color=line.get_color(), markersize=9)
    axes.set(yscale="log", xlabel="depth of the anyOf ladder", ylabel="seconds to an answer (x: stopped or failed)")
    axes.set(title=f"At most {ladder[-1]['schema_bytes'] / 1000:.1f} KB of schema, and the value " + '{"q": 1}')
    axes.set_xticks([row["size"] for row in ladder])
    axes.grid(alpha=0.25)
    axes.legend(fontsize=9)
    axes.figure.savefig(path)
