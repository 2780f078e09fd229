"""Class labels as people hold them. Each reader gives fields, which are scanned as encoded data is."""
