# A submission's code runs here, so this job has no secrets, a read-only token, and no credentials on disk.
# Never trigger it by pull_request_target or workflow_run, which have both.
name: Submissions

on:
  pull_request:
    paths:
      - leaderboard/board.toml
      - leaderboard/methods/**
      - leaderboard/results/**

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # the history tells who wrote each file
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install eegboard from the base branch, so that a submission is not judged by its own code
        run: |
          git worktree add "$RUNNER_TEMP/base" HEAD^1
          pip install "$RUNNER_TEMP/base"
      - name: Verify the changed files against their tasks, which runs none of the submission's code
        run: eegboard verify --base-ref HEAD^1
      - name: Build the site with them
        run: eegboard board --site "$RUNNER_TEMP/site"
      - name: Test the changed methods, and retrain two folds of each changed result
        run: eegboard verify --base-ref HEAD^1 --check-methods --retrain 2 --install-dependencies
