"""Strop on a Ray cluster. It needs the extra: `pip install 'strop[ray]'`.

`strop.ray.data.predict` runs a model over a data set, and `strop.ray.serve.application` serves one. As in
Ray, each is imported by itself, so that a worker loads only the library that it uses.
"""
