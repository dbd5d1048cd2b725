"""Every data source, behind `sources.load_dataset`."""
