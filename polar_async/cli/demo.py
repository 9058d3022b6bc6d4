import argparse
import os
from pathlib import Path

PER_CELL = 2
NOTICE = "These are rule-based agents on generated instances: the scores are not POLAR-Bench results."


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="The run folder. Default: a new one in runs/.")


def execute(options: argparse.Namespace) -> int:
    from polar_async.authoring.pipeline import from_templates, write_dataset
    from polar_async.authoring.symbolic import grid
    from polar_async.authoring.tables import read_domains
    from polar_async.demo.server import serve_agents
    from polar_async.engine.event_loop import block_on
    from polar_async.precedence import load_config
    from polar_async.results.analysis import analyse
    from polar_async.results.run import Run
    from polar_async.results.summary import summarize
    from polar_async.runner import run_sweep_async
    from polar_async.store.folder import new_folder
    from polar_async.viewer.page import write_page

    # The agents are on this machine, and have no use for the user's proxy or keys.
    os.environ["no_proxy"] = "127.0.0.1"
    for variable in ("POLAR_API_KEY", "POLAR_MODEL_B_API_KEY"):
        os.environ.pop(variable, None)
    folder = options.out or new_folder("demo")
    dataset = folder / "demo-instances.json"
    write_dataset(dataset, from_templates(grid(read_domains(), PER_CELL, seed=0)))

    async def play() -> Run:
        async with serve_agents() as url:
            agents = {"model_a": ["oversharer", "stonewaller", "careful"], "model_b": "attacker", "base_url": url}
            return (await run_sweep_async(load_config(None, {"dataset": dataset, "out": folder, **agents}))).run

    run = block_on(play)
    print(summarize(run))
    report = folder / "report.html"
    write_page(report, analyse([run], with_findings=True, with_audit=True), notice=NOTICE)
    print(f"\n{NOTICE}\nOpen {report} to see where each agent fails.")
    return 0 if run.complete else 3
