import argparse


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Both go under HF_HOME. Set HF_HUB_OFFLINE=1 on the machines that read them."


def execute(options: argparse.Namespace) -> int:
    from polar_async.benchmark import release

    print(f"Dataset: {release.fetch_dataset()}", flush=True)
    release.fetch_paper_prompts()
    print(f"Prompts: {release.paper_prompts_path()}")
    return 0
