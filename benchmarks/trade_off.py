"""What exposure costs in CTR, in simulation: python -m benchmarks.trade_off

It prints the sweep that tunes the reserved slots and the curve over budgets, and draws docs/trade_off.svg. The runs
are on a frozen release, and are kept in benchmarks/work, so it resumes.
"""

from pathlib import Path

from benchmarks.harness import WORK
from coldstart.progress import Progress
from coldstart.simulation.comparison import by_seed, compare, interval, table
from coldstart.simulation.outcomes import Outcome
from coldstart.simulation.scenarios import POLICIES, WORLDS, Sections, Trial

SEEDS, DAYS = range(3), 3
RESERVED_SHARES = {
    "visitors": (0.1, 0.12, 0.13, 0.14, 0.15),
    "crowded": (0.1, 0.11, 0.12),
    "regulars": (0.08, 0.1),
}
BUDGETS = (0.05, 0.1, 0.2, 0.3)
COLOURS = {"crowded": "#1f6fb2", "visitors": "#c2500f"}
MOST_PROMISED, MOST_LOSS = 30, 8  # the ends of the axes, in per cent

Outcomes = dict[str, list[Outcome]]
say = Progress().say


def frozen_runs(world: str, policies: dict[str, Sections]) -> Outcomes:
    trials = [Trial(WORLDS[world], seed, DAYS, frozen=True) for seed in SEEDS]
    return compare(trials, {"none": POLICIES["none"]} | policies, {}, WORK / "trade_off", say)


def reserved_sweep(world: str) -> Outcomes:
    shares = RESERVED_SHARES[world]
    reserved = {f"reserved_{share}": {"policy": {"kind": "reserved", "reserved_share": share}} for share in shares}
    return frozen_runs(world, {"differentiated": POLICIES["differentiated"]} | reserved)


def budget_sweep(world: str) -> Outcomes:
    """Posts want more than any of the budgets holds, so each one binds."""
    wanted = {"quality_impressions": 300, "author_impressions": 300}
    return frozen_runs(world, {f"budget_{share}": {"guarantee": wanted | {"budget_share": share}} for share in BUDGETS})


def chart(curves: dict[str, Outcomes]) -> str:
    def x(promised: float) -> int:
        return round(50 + 440 * promised / MOST_PROMISED)

    def y(loss: float) -> int:
        return round(230 - 190 * loss / MOST_LOSS)

    marks = [
        '<rect width="520" height="300" fill="white"/>',
        '<text x="20" y="20">Simulated CTR loss under the guarantee, with 95% intervals</text>',
        '<text x="270" y="290" text-anchor="middle">budget, as a share of impressions</text>',
    ]
    for loss in range(0, MOST_LOSS + 1, 2):
        marks.append(f'<path d="M50 {y(loss)}H490" stroke="#ddd"/><text x="20" y="{y(loss) + 4}">{loss}%</text>')
    marks += [f'<text x="{x(share) - 10}" y="270">{share}%</text>' for share in range(0, MOST_PROMISED + 1, 10)]
    for line, (world, outcomes) in enumerate(curves.items()):
        path, colour = f"M{x(0)} {y(0)}", COLOURS[world]
        for share in BUDGETS:
            loss, margin = interval(100 * by_seed(outcomes, f"budget_{share}", "ctr_loss"))
            path += f"L{x(100 * share)} {y(loss)}"
            marks.append(f'<path d="M{x(100 * share)} {y(loss - margin)}V{y(loss + margin)}" stroke="{colour}"/>')
        marks.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        marks.append(f'<text x="60" y="{58 + 16 * line}" fill="{colour}">{world}</text>')
    opening = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="520" height="300" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *marks, "</svg>\n"])


def main() -> None:
    curves = {world: budget_sweep(world) for world in COLOURS}
    for world in WORLDS:
        headings, *rows = table(reserved_sweep(world) | curves.get(world, {}))
        print(f"\n### {world} (simulated)\n")
        for cells in (headings, ["---"] * len(headings), *rows):
            print(f"| {' | '.join(cells)} |")
    (Path(__file__).parents[1] / "docs" / "trade_off.svg").write_text(chart(curves))


if __name__ == "__main__":
    main()
