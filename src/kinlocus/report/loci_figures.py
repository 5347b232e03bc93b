"""Regional plots, effect against frequency, and variants by location."""

import numpy as np
import polars as pl

from kinlocus.io.annotation.genes import Genes
from kinlocus.io.annotation.location import LOCATIONS
from kinlocus.io.places import LARGEST_POSITION, POSITION_BITS, chromosome_name, describe_place
from kinlocus.report.charts import BLUE, GREEN, GREY, INK, NEG_LOG10_P, ORANGE, PURPLE, SKY, VERMILION, Chart, Panels
from kinlocus.report.digest import GENOME_WIDE
from kinlocus.report.numbers import format_log10

_WIDTH, _MARGIN, SMALLEST_REACH = 600, 50_000, 250_000
_R2_CLASSES = {0.0: BLUE, 0.2: SKY, 0.4: GREEN, 0.6: ORANGE, 0.8: VERMILION}
_GENE_ROWS, _ROW_HEIGHT, _LETTER_WIDTH = 6, 27, 7.5
_MOST_NAMES, _MOST_POINTS = 300, 3000


def variant_name(row: dict) -> str:
    return row["id"] or describe_place(row["place"])


def regional(lead: dict, members: pl.DataFrame, background: pl.DataFrame, genes: Genes | None) -> Panels:
    """`members` are the locus's own variants. `background` has the trait's other hits."""
    origin = lead["place"] & ~LARGEST_POSITION
    first = max(min(lead["first"] - _MARGIN, lead["place"] - SMALLEST_REACH), origin)
    last = max(lead["last"] + _MARGIN, lead["place"] + SMALLEST_REACH)

    def megabases(places: pl.Series | int) -> np.ndarray:
        return (np.asarray(places) - origin) / 1e6

    chart = Chart(_WIDTH, 220, title=f"Locus {lead['locus']}: {variant_name(lead)}", y=NEG_LOG10_P)
    others = background.filter(pl.col("place").is_between(first, last), pl.col("locus").ne_missing(lead["locus"]))
    others = others.sort("log10_p_value").head(_MOST_POINTS)
    chart.points(megabases(others["place"]), -others["log10_p_value"], GREY, size=5, opacity=0.6)
    linked = members[1:_MOST_POINTS]
    classes = np.searchsorted(list(_R2_CLASSES), linked["r2"].fill_null(-1).to_numpy(), side="right")
    styles = [
        ("r\N{SUPERSCRIPT TWO} unknown", INK),
        *(
            (
                f"r\N{SUPERSCRIPT TWO} \N{GREATER-THAN OR EQUAL TO} {low}" if low else "r\N{SUPERSCRIPT TWO} < 0.2",
                colour,
            )
            for low, colour in _R2_CLASSES.items()
        ),
    ]
    for number, (label, colour) in enumerate(styles):
        if (some := linked.filter(classes == number)).height:
            chart.points(megabases(some["place"]), -some["log10_p_value"], colour, size=7, label=label)
    chart.points(megabases(lead["place"]), -lead["log10_p_value"], PURPLE, size=12, shape="diamond", outline=INK)
    named = members.head(_MOST_NAMES)
    chart.name(megabases(named["place"]), -named["log10_p_value"], _labels(named))
    chart.horizontal(GENOME_WIDE, VERMILION, dashed=True)
    highest = -min(lead["log10_p_value"], -GENOME_WIDE, *others["log10_p_value"].head(1))
    chart.y.limits = (0, 1.08 * highest)

    charts = [chart, *([] if genes is None else _gene_track(genes, first, last, origin))]
    for one in charts:
        one.x.limits = (float(megabases(first)), float(megabases(last)))
    charts[-1].x.label = f"Position on chromosome {chromosome_name(lead['place'] >> POSITION_BITS)} (Mb)"
    return Panels([[one] for one in charts])


def _gene_track(known: Genes, first: int, last: int, origin: int) -> list[Chart]:
    """Coding genes are placed first, and then those near the middle, until the rows are full."""
    genes = known.genes.with_row_index("gene").filter(pl.col("last") >= first, pl.col("first") <= last)
    genes = genes.with_columns(pl.col("first", "last").clip(first, last))
    genes = genes.sort(~pl.col("is_coding"), (pl.col("first") + pl.col("last") - first - last).abs())
    exons = known.exons.filter(
        pl.col("gene").is_in(genes["gene"].implode()), pl.col("last") >= first, pl.col("first") <= last
    )
    pixel, placed = (last - first) / _WIDTH, []
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    for gene in genes.iter_rows(named=True):
        label = {"+": f"{gene['name']} >", "-": f"< {gene['name']}"}.get(gene["strand"], gene["name"])
        reach = pixel * _LETTER_WIDTH * len(label) / 2
        middle = min(max((gene["first"] + gene["last"]) / 2, first + reach), last - reach)
        left, right = min(gene["first"], middle - reach) - 4 * pixel, max(gene["last"], middle + reach) + 4 * pixel
        free = (at for at, taken in enumerate(rows) if all(right < start or left > end for start, end in taken))
        if (row := next(free, None)) is not None:
            rows[row].append((left, right))
            placed.append({**gene, "row": row, "middle": middle, "label": label})
    if not placed:
        return []
    shown, used = pl.DataFrame(placed, infer_schema_length=None), sum(map(bool, rows))
    left_out = f"{genes.height - shown.height} more genes are not shown" * (genes.height > shown.height)
    track = Chart(_WIDTH, _ROW_HEIGHT * used + 6, title=left_out)
    for (is_coding,), some in shown.group_by("is_coding", maintain_order=True):
        colour = BLUE if is_coding else GREY
        track.segments((some["first"] - origin) / 1e6, some["row"], (some["last"] - origin) / 1e6, some["row"], colour)
        boxes = exons.join(some.select(pl.col("gene").cast(pl.UInt32), "row"), on="gene", maintain_order="left")
        boxes = boxes.select(
            "row",
            start=(pl.col("first").clip(first) - first) // pixel,
            end=(pl.col("last").clip(None, last) - first) // pixel + 1,
        ).unique(maintain_order=True)
        starts, ends = ((boxes[end] * pixel + first - origin) / 1e6 for end in ("start", "end"))
        track.boxes(starts, boxes["row"] - 0.14, ends, boxes["row"] + 0.14, colour)
    track.text((shown["middle"] - origin) / 1e6, shown["row"] - 0.42, shown["label"])
    track.y.limits, track.y.ticks = (used - 0.65, -0.8), {}
    return [track]


def effect_against_frequency(variants: pl.DataFrame) -> Chart:
    """Each significant variant's effect, for its minor allele. Leads come first and are drawn larger."""
    frequency, beta = pl.col("effect_allele_frequency"), pl.col("beta")
    points = variants.sort(~pl.col("is_lead"), "log10_p_value").head(_MOST_POINTS)
    points = points.with_columns(
        maf=pl.min_horizontal(frequency, 1 - frequency), effect=pl.when(frequency > 0.5).then(-beta).otherwise(beta)
    )
    chart = Chart(380, 220, x="Minor allele frequency", y="Effect of the minor allele")
    chart.horizontal(0)
    for label, colour, flag in (
        ("Raises the trait", VERMILION, pl.col("effect") >= 0),
        ("Lowers it", BLUE, pl.col("effect") < 0),
    ):
        others, leads = points.filter(flag, ~pl.col("is_lead")), points.filter(flag, "is_lead")
        chart.points(others["maf"], others["effect"], colour, size=5, opacity=0.45)
        if leads.height or others.height:
            chart.points(leads["maf"], leads["effect"], colour, size=8, outline=INK, label=label)
    named = points.head(_MOST_NAMES)
    chart.name(named["maf"], named["effect"], _labels(named))
    chart.x.limits = (0, 0.51)
    return chart


def by_location(variants: pl.DataFrame) -> Chart:
    counts = dict(variants["location"].drop_nulls().value_counts().iter_rows())
    names = [name for name in LOCATIONS if name in counts]
    chart, rows = Chart(240, 26 * len(names) + 8, x="Variants"), np.arange(len(names))
    sizes = [counts[name] for name in names]
    chart.boxes(0, rows - 0.35, sizes, rows + 0.35, names=[f"{name}: {counts[name]:,}" for name in names])
    chart.rows(names)
    chart.x.limits = (0, None)
    chart.x.ticks = {count: str(count) for count in range(max(sizes) + 1)} if max(sizes) < 6 else None
    return chart


def _labels(variants: pl.DataFrame) -> list[str]:
    rows = variants.select("id", "place", "log10_p_value").iter_rows(named=True)
    return [f"{variant_name(row)}\nP = {format_log10(row['log10_p_value'])}" for row in rows]
