"""Drawing what other packages describe: pages, charts, tables, videos and the live view."""
