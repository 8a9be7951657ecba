"""Times whole commands across scenarios, methods and sizes. An argument keeps only the rows whose name contains it."""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import BIN, measure

STAR = "scenario=star scenario.clients=100"
RUNS = {
    **{f"`scenario={name}`": f"scenario={name}" for name in ("sagsin", "table1", "leo", "ocean", "vehicular")},
    "`sagsin` over TCP": "transport=tcp",
    "100 clients on wires": STAR,
    "the same, 100 rounds": f"{STAR} rounds=100",
    "the same, a model ten times as large": f"{STAR} model.hidden=[640]",
    "1,000 clients": "scenario=star scenario.clients=1000",
    "10,000 clients, 100 a round": "scenario=star scenario.clients=10000 selection.ratio=0.01",
    "`buffered`, 100 updates of 10": f"{STAR} federation=buffered rounds=100",
    "`hierarchical` on `ocean`, 3 edge rounds": "scenario=ocean federation=hierarchical federation.edge_rounds=3",
    "`contact_aware` on `sagsin`, 20 a round": "selection=contact_aware selection.ratio=0.2",
    **{f"`{name}` both ways": f"{STAR} codec={name} downlink_codec={name}" for name in ("fp16", "qsgd", "topk")},
    **{
        f"`{choice}`": f"{STAR} {choice}" for choice in ("model=cnn", "algorithm=fml", "privacy=user", "privacy=record")
    },
}
SWEEP = "-m hydra/launcher=joblib scenario=star rounds=3 codec=none,fp16,qsgd,topk seed=range(6)"


def show(name: str, *command: str | Path, rounds_csv: Path | None = None) -> None:
    took = measure(*command)
    round_s = f"{pd.read_csv(rounds_csv).wall_s.diff().mean():.3f}" if rounds_csv else ""
    print(f"| {name} | {took.wall_s:.1f} | {round_s} | {took.peak_mb:.0f} |", flush=True)


def main(only: str = "") -> None:
    print("| Run | Start to exit, s | A round, s | Peak MB |\n|---|--:|--:|--:|")
    for name, overrides in RUNS.items():
        if only in name:
            with tempfile.TemporaryDirectory() as folder:
                show(
                    name,
                    BIN / "sagsin",
                    *overrides.split(),
                    f"hydra.run.dir={folder}",
                    rounds_csv=Path(folder, "rounds.csv"),
                )
                if name == "1,000 clients":
                    show("its report, again", BIN / "sagsin-report", folder)
    if only in (name := "a sweep of 24 short runs, with its report"):
        show(name, BIN / "sagsin", *SWEEP.split())
    if only in (name := "`sagsin-net` on `sagsin`, two packets"):
        for gap, gap_s in ("at once", 0), ("a day apart", 86_400):
            with tempfile.NamedTemporaryFile("w", suffix=".csv") as sends:
                print(f"start_s,src,dst,bytes\n0,leo-0,server,1\n{gap_s},leo-0,server,1", file=sends, flush=True)
                show(f"{name} {gap}", BIN / "sagsin-net", f"sends={sends.name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
