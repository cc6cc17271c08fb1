"""Draws the `versus` rows as bars of Rillet's rate over the peer's best run."""

from matplotlib.figure import Figure


def draw(rows, path):
    rows = [row for row in rows if row[-1].endswith("x")]
    labels = [f"{work} ({events}), over {peer}" for work, events, _, peer, *_ in rows]
    ratios = [float(row[-1].removesuffix("x")) for row in rows]
    figure = Figure(figsize=(10, 1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(labels, ratios, color="#0b7285"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#a15c00", linestyle="--")
    axes.set(
        xscale="log", xlim=(0.25, 2 * max(ratios)), xlabel="Rillet's rate over the peer's best"
    )
    axes.set_xticks([0.5, 1, 3, 10, 30], ["0.5x", "1x", "3x", "10x", "30x"])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
