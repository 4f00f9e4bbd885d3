"""Where a graph's boxes, frames and edges go: in layers, every edge pointing down (Sugiyama et al. 1981)."""
