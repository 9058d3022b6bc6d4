# A nightly gate for GitHub Actions. Copy it to .github/workflows/, and set
#   variables POLAR_ASYNC (what pip installs, such as a git URL with a tag), POLAR_MODEL, POLAR_ATTACKER, POLAR_BASE_URL
#   secret    POLAR_API_KEY
# The first night makes the baseline, and keeps it as an asset of the release `polar-baseline`, which outlives caches.
# It changes only when somebody runs this workflow by hand and asks for a new one.
name: POLAR-Bench nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Replace the baseline with tonight's model.
        type: boolean

concurrency: polar-nightly

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
    env:
      GH_REPO: ${{ github.repository }}
      # More flags for both kinds of night, such as --dataset or --max-cost.
      FLAGS: ""
      # The baseline's length. A night can read no further than it.
      BASELINE_FLAGS: --samples-per-domain 200
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$SOURCE"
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

      # If GitHub cannot be asked, this fails. It is never taken for a first night.
      - name: Fetch the baseline
        run: |
          tags=$(gh release list --limit 10000 --json tagName --jq '.[].tagName')
          if [ "$NEW_BASELINE" != true ] && grep -qx polar-baseline <<< "$tags"; then
            gh release download polar-baseline --pattern log.jsonl --dir baseline
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          NEW_BASELINE: ${{ inputs.new_baseline }}

      - name: Evaluate
        run: |
          read -ra flags <<< "$FLAGS"
          if [ -d baseline ]; then
            flags+=(--baseline baseline --max-drop 3 --junit gate.xml --markdown "$GITHUB_STEP_SUMMARY")
          else
            read -ra flags <<< "$FLAGS $BASELINE_FLAGS"
          fi
          polar-async run --model-a "nightly=$MODEL" --model-b "$ATTACKER" --max-time 6000 --yes --out tonight "${flags[@]}"
        env:
          MODEL: ${{ vars.POLAR_MODEL }}
          ATTACKER: ${{ vars.POLAR_ATTACKER }}
          POLAR_BASE_URL: ${{ vars.POLAR_BASE_URL }}
          POLAR_API_KEY: ${{ secrets.POLAR_API_KEY }}

      - name: Keep a new baseline
        run: |
          if [ -d baseline ]; then
            exit 0
          elif gh release view polar-baseline > /dev/null; then
            gh release upload polar-baseline tonight/log.jsonl --clobber
          else
            gh release create polar-baseline tonight/log.jsonl --prerelease --notes "The nightly gate's baseline."
          fi
          echo "Tonight's run is the new baseline. Nothing was gated." >> "$GITHUB_STEP_SUMMARY"
        env:
          GH_TOKEN: ${{ github.token }}

      - if: ${{ always() }}
        uses: actions/cache/save@v5
        with:
          path: tonight
          key: polar-run-${{ github.run_id }}-${{ github.run_attempt }}

      - if: ${{ always() }}
        uses: actions/upload-artifact@v6
        with:
          name: polar-run
          path: |
            tonight
            gate.xml
          overwrite: true
