"""Hypergraph Attention Networks (Kim et al., 2020), and our grounded version."""
