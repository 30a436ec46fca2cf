"""One process that stands in for the kubelet and the GPU exporter of every simulated node.

It serves any Node labelled `cellwright/simulated`, and stores only container logs.
After a restart it resumes each pod from its status.
"""
