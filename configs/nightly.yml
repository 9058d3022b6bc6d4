# A nightly gate for GitHub Actions. Copy it to .github/workflows/, and set
#   variables POLAR_ASYNC (what pip installs, such as a git URL with a tag), POLAR_MODEL, POLAR_ATTACKER, POLAR_BASE_URL
#   secret    POLAR_API_KEY
# The baseline is an asset of the release `polar-baseline`, so it outlives caches and artifacts.
# It changes only when somebody runs this workflow by hand with the id of a run to promote.
name: POLAR-Bench nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      promote:
        description: Id of a finished run to make the baseline. Leave empty to evaluate.

concurrency: polar-nightly

env:
  GH_TOKEN: ${{ github.token }}
  GH_REPO: ${{ github.repository }}

jobs:
  evaluate:
    if: ${{ !inputs.promote }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.POLAR_ASYNC }}

      - uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface
          key: polar-release

      # A re-attempt keeps its run id and another night does not, so only a re-attempt resumes.
      - uses: actions/cache/restore@v5
        with:
          path: tonight
          key: polar-run-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: polar-run-${{ github.run_id }}-

      # An incomplete run (exit 3) goes on to the gate, which knows whether the gaps matter.
      - name: Evaluate
        run: >-
          polar-async run --model-a "nightly=$MODEL" --model-b "$ATTACKER"
          --precision 2 --max-time 6000 --yes --out tonight || [ $? -eq 3 ]
        env:
          MODEL: ${{ vars.POLAR_MODEL }}
          ATTACKER: ${{ vars.POLAR_ATTACKER }}
          POLAR_BASE_URL: ${{ vars.POLAR_BASE_URL }}
          POLAR_API_KEY: ${{ secrets.POLAR_API_KEY }}

      - if: ${{ always() }}
        uses: actions/cache/save@v5
        with:
          path: tonight
          key: polar-run-${{ github.run_id }}-${{ github.run_attempt }}

      - run: polar-async report tonight --html tonight/report.html

      - name: Gate
        run: |
          if ! gh release download polar-baseline --pattern log.jsonl --dir baseline; then
            echo "::error::There is no baseline. Run this workflow by hand with promote=$GITHUB_RUN_ID."
            exit 2
          fi
          polar-async compare baseline tonight --max-drop 3 --junit tonight/gate.xml --markdown "$GITHUB_STEP_SUMMARY"

      - if: ${{ always() }}
        uses: actions/upload-artifact@v6
        with:
          name: polar-run
          path: tonight
          overwrite: true

  promote:
    if: ${{ inputs.promote }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
    steps:
      - run: |
          gh run download "$RUN" --name polar-run --dir chosen
          if ! jq -e 'all(.models[]; .complete)' chosen/summary.json; then
            echo "::error::Run $RUN is incomplete. Re-run it before promoting it."
            exit 3
          fi
          gh release view polar-baseline || gh release create polar-baseline --prerelease --notes "The nightly gate's baseline."
          gh release upload polar-baseline chosen/log.jsonl --clobber
        env:
          RUN: ${{ inputs.promote }}
