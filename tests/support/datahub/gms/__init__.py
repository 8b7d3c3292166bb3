"""DataHub's metadata service, written from its source and from nothing in the product.

Names in brackets are files of acryldata/datahub, at v1.6.0 unless a version is given.
"""
