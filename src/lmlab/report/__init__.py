"""Pages, tables and pictures. They are made from plain data, and know no model."""
