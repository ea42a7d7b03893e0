# Copy to .github/workflows/, and set the repository variable CAMBIUM_URL to Cambium's git URL, with @COMMIT.
name: Docs answer our questions
on:
  pull_request:
  push:
    branches: [main] # only main's cache is shared with every pull request
permissions:
  contents: read
jobs:
  recall:
    runs-on: ubuntu-latest
    env:
      CAMBIUM_AGENT_ID: ci
      CAMBIUM_URL: ${{ vars.CAMBIUM_URL }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/cambium
            .cambium/index
          key: cambium-${{ github.sha }}
          restore-keys: cambium-
      - run: pipx install "git+$CAMBIUM_URL"
      - name: Ask before the change
        run: |
          cp questions.jsonl "$RUNNER_TEMP"
          git checkout --quiet HEAD^
          cambium eval "$RUNNER_TEMP/questions.jsonl" --json > "$RUNNER_TEMP/baseline.json"
          git checkout --quiet "$GITHUB_SHA"
      - name: Ask after it
        run: cambium eval questions.jsonl --min-right 0.6 --max-false 0.2 --baseline "$RUNNER_TEMP/baseline.json"
