"""What `--report` writes: one HTML page that holds its own videos, plots and scripts.

Commands import a page's module only when a report is asked for, since the plotting libraries load slowly.
"""
