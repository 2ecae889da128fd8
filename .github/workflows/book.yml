name: Book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: book-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker://rhysd/actionlint:1.7.12

  build:
    # The GPU runner is used only if the repository variable GPU_RUNNER names one and
    # the code comes from this repository. RLBOOK_DEVICE repeats that condition.
    runs-on: ${{ (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository) && vars.GPU_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 60
    env:
      RLBOOK_DEVICE: ${{ (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository) && vars.GPU_RUNNER && 'cuda' || 'cpu' }}
      BOOK_REPOSITORY: ${{ vars.BOOK_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Prefer PyTorch's small CPU build
        if: env.RLBOOK_DEVICE == 'cpu'
        run: echo "PIP_FIND_LINKS=https://download.pytorch.org/whl/cpu/torch/" >> "$GITHUB_ENV"
      - name: Install, and fail at once if the device is missing
        run: |
          make .venv/.ready
          .venv/bin/python -c "from rlbook.core import get_device; print(get_device())"
      - name: Test, and build the book
        run: .ci/run
      - name: Upload the HTML, which is a pull request's preview
        uses: actions/upload-artifact@v4
        with:
          name: book
          path: _build/html
          include-hidden-files: true
          if-no-files-found: error

  publish:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: [lint, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: book
      - name: Push the site to the branch that Pages and Colab read
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git init --quiet --initial-branch=gh-pages
          git add --all
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Publish $GITHUB_SHA"
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" gh-pages
