"""One process that stands in for the kubelet and the GPU exporter of every simulated node.

It serves any Node labelled `cellwright/simulated`, and keeps nothing but containers' logs:
after a restart it takes up each pod from its status.
"""
