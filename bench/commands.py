"""Time whole `edgecore` processes against the scripts that they replace.

python bench/commands.py [--megabytes 200] [--repeats 3]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np

FEATURES = [f"x{i}" for i in range(8)]
EDGECORE = [sys.executable, "-m", "edgecore"]

FIT_SCRIPT = f"""
import pickle
import pandas as pd
from sklearn.linear_model import LinearRegression
frame = pd.read_csv("log.csv", usecols={[*FEATURES, "status", "y"]})
frame = frame[frame.status == 1]
with open("model.pickle", "wb") as file:
    pickle.dump(LinearRegression().fit(frame[{FEATURES}], frame.y), file)
"""
PREDICT_SCRIPT = f"""
import pickle
import pandas as pd
with open("model.pickle", "rb") as file:
    model = pickle.load(file)
frame = pd.read_csv("log.csv", usecols={["time", *FEATURES]})
frame["prediction"] = model.predict(frame[{FEATURES}])
frame[["time", "prediction"]].to_csv("theirs.csv", index=False)
"""
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
unit = 1 if sys.platform == "darwin" else 1024
print(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)
sys.exit(bool(status))
"""
TABLE_JOBS = {
    "fit": (
        f"fit log.csv --features {','.join(FEATURES)} --target y --valid status=1 -o model.npz",
        FIT_SCRIPT,
    ),
    "predict": ("predict model.npz log.csv --copy time -o ours.csv", PREDICT_SCRIPT),
}


def write_log(size: int) -> None:
    """Write a sensor log of about `size` bytes, in which one row in ten is dirty."""
    rng = np.random.default_rng(0)
    n = min(size // 100, 50_000)
    X = rng.normal(100, 30, (n, len(FEATURES)))
    y = X @ rng.normal(size=len(FEATURES)) + rng.normal(size=n)
    times = np.datetime64("2025-01-01T00:00:00") + np.arange(n)
    rows = "".join(
        f"{time},{','.join(f'{value:.4f}' for value in row)},{int(valid)},{target:.4f}\n"
        for time, row, valid, target in zip(times, X, rng.random(n) > 0.1, y, strict=True)
    )
    with open("log.csv", "w") as file:
        file.write(f"time,{','.join(FEATURES)},status,y\n")
        for _ in range(max(round(size / len(rows)), 1)):
            file.write(rows)


def write_largest_typical_inputs() -> None:
    """Write prune.txt and fit.txt, with six decimals to each number."""
    rng = np.random.default_rng(0)
    np.savetxt(
        "prune.txt",
        rng.uniform(-1e3, 1e3, (128, 64)),
        "%.6f",
        header="64 64 64",
        footer="0.25",
        comments="",
    )
    with open("fit.txt", "w") as file:
        file.write("2000 8 100\n0.1 0.9 0.01 500\n")
        rows = np.column_stack([rng.random(2000) > 0.1, rng.uniform(-1e3, 1e3, (2000, 9))])
        np.savetxt(file, rows, ["%d"] + ["%.6f"] * 9)
        np.savetxt(file, rng.uniform(-1e3, 1e3, (100, 8)), "%.6f")


def measure(command: list[str]) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of one run."""
    out = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command], text=True)
    seconds, megabytes = map(float, out.split())
    return seconds, megabytes


def compare(label: str, command: str, script: str, repeats: int) -> str:
    """Run the two in turn, and return a row of the table with their medians."""
    pair = [*EDGECORE, *command.split()], [sys.executable, "-c", script]
    runs = [[*measure(pair[0]), *measure(pair[1])] for _ in range(repeats)]
    ours, our_memory, theirs, their_memory = map(statistics.median, zip(*runs, strict=True))
    return (
        f"| {label} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f}× "
        f"| {our_memory:.0f} | {their_memory:.0f} |"
    )


def check_answers() -> None:
    """Run both pipelines once, and stop unless they predict the same."""
    import pandas as pd

    for command, script in TABLE_JOBS.values():
        compare("", command, script, 1)
    pd.testing.assert_frame_equal(pd.read_csv("ours.csv"), pd.read_csv("theirs.csv"), rtol=1e-8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200, help="size of the large CSV")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("The peer is pandas with scikit-learn, or `import numpy` alone for the text commands.\n")
    print("| Command | Seconds | Peer's | Speed | Peak MB | Peer's |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for label, size in (("10 kB", 10_000), (f"{args.megabytes} MB", args.megabytes * 10**6)):
            write_log(size)
            check_answers()
            for name, job in TABLE_JOBS.items():
                print(compare(f"`{name}`, {label}", *job, args.repeats), flush=True)
        write_largest_typical_inputs()
        for job, shape in (("prune", "64 × 64 × 64"), ("fit", "2,000 × 8")):
            label, command = f"`{job}-predict`, {shape}", f"{job}-predict {job}.txt"
            print(compare(label, command, "import numpy", 7 * args.repeats))


if __name__ == "__main__":
    main()
