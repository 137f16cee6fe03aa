"""The benchmarks' results as Markdown and as a chart."""

import statistics

from functions import SIDES
from matplotlib.figure import Figure

EAGER_PEERS = "pytorch", "hips", "mygrad", "scikit-learn"
TITLES = {"eager": "eager", "backward": "`backward`", "jit": "`jit`", "numba": "`jit`, native"}


def speed_up(row, ours):
    """Over the fastest eager peer or, for compiled code, over the fastest of all."""
    peers = EAGER_PEERS + ("jax",) * (ours in ("jit", "numba"))
    times = [row[peer] for peer in peers if peer in row]
    return min(times) / row[ours] if times and ours in row else None


def _table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(row, library):
    if library not in row:
        return ""
    time = f"{row[library] * 1e6:,.{int(row[library] < 1e-4)}f}"
    ratio = speed_up(row, library) if library in TITLES else None
    return f"{time} **{ratio:.{1 + (ratio < 2)}f}×**" if ratio else time


def _times(title, results):
    peers = {"pytorch": "PyTorch", "hips": "HIPS", "mygrad": "MyGrad", "jax": "`jax.jit`", "matmuls": "matmuls alone"}
    columns = {key: name for key, name in (TITLES | peers).items() if any(key in row for row in results.values())}
    rows = [[name, *(_cell(row, library) for library in columns)] for name, row in results.items()]
    means = [f"**{mean_speed_up(results, library):.2f}×**" if library in TITLES else "" for library in columns]
    return _table([title, *columns.values()], [*rows, ["geometric mean", *means]])


def mean_speed_up(results, ours):
    return statistics.geometric_mean(filter(None, (speed_up(row, ours) for row in results.values())))


def tables(results):
    parts = [_times("Training step, µs", results["steps"])]
    parts += [
        f"The hand-written 2-8-1 step takes {_cell(x, 'by hand')} µs."
        for x in results["steps"].values()
        if "by hand" in x
    ]
    in_milliseconds = {name: {key: x / 1000 for key, x in row.items()} for name, row in results["first_calls"].items()}
    parts += [
        _times("Scientific job, µs", results["science"]),
        _times("Its first call, ms", in_milliseconds),
        _times("Gradient, µs", results["gradients"]),
        _times("Forward pass under `no_grad`, µs", results["inference"]),
    ]
    if epochs := results["epochs"]:
        names = {"numba": "`nn.fit`, with the `numba` extra", "eager": "`nn.fit`, without it"}
        names |= {"scikit-learn": "scikit-learn's `MLPClassifier`", "pytorch": "a PyTorch loop"}
        rows = [
            [name, f"{epochs['seconds'][key]:.2f}", f"{epochs['accuracy'][key]:.1%}"] for key, name in names.items()
        ]
        parts.append(_table(["Five epochs of Fashion-MNIST", "seconds", "test accuracy"], rows))
    rows = [[name, f"{x['eager']:,.0f}", f"{x['pytorch']:,.0f}"] for name, x in results["memory"].items()]
    parts.append(_table(["Peak memory of 40 layers, in MB", "glassgrad", "PyTorch"], rows))
    return "\n\n".join([*parts, *_functions(results["functions"])])


def _functions(results):
    def ratios(ours, side):
        rows = {name.rpartition(" | ")[0]: row for name, row in results.items() if name.endswith(f"| {side}")}
        return {name: ratio for name, row in rows.items() if (ratio := speed_up(row, ours))}

    def summary(found):
        return f"**{statistics.median(found.values()):.2f}×**, {sum(x < 0.5 for x in found.values())} under half"

    rows = [[f"{n} × {n}", *(summary(ratios(ours, n)) for ours in TITLES)] for n in SIDES]
    yield _table([f"Median of {len(ratios('eager', SIDES[0]))} functions and layers", *TITLES.values()], rows)
    losses = []
    for n in SIDES:
        worst = sorted((ratio, name) for name, ratio in ratios("backward", n).items() if ratio < 0.5)
        losses.append(f"- {n} × {n}: {', '.join(f'`{name}` {ratio:.2f}×' for ratio, name in worst) or 'none'}.")
    yield "Under half the fastest eager peer's speed, through `backward`:\n\n" + "\n".join(losses)


def chart(results):
    rows = results["steps"] | results["science"] | results["gradients"]
    figure = Figure(figsize=(8.5, 10), dpi=130, layout="constrained")
    axes = figure.subplots()
    series = [
        ("eager", "eager, over the fastest eager peer", "#0072B2", "o"),
        ("jit", "jit, over the fastest peer, JAX included", "#E69F00", "s"),
        ("numba", "native jit, over the same", "#009E73", "D"),
    ]
    for ours, label, colour, marker in series:
        axes.scatter([speed_up(row, ours) for row in rows.values()], list(rows), c=colour, marker=marker, label=label)
    axes.axvline(1, color="black", linewidth=1)
    for end in len(results["steps"]), len(rows) - len(results["gradients"]):
        axes.axhline(end - 0.5, color="grey", linewidth=0.8)
    axes.set(xscale="log", xlabel="glassgrad's speed (right of the line is faster)")
    axes.set_title("Training steps, scientific jobs and single gradients")
    ticks = [0.02, 0.05, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16]
    axes.set_xticks(ticks, [f"{x:g}×" for x in ticks])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", frameon=False)
    return figure
