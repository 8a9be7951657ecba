"""A run's folder: plain records, their writer and reader, and the reports made from them."""
