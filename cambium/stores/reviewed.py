from cambium.stores.pull_requests import ReviewedStore

__all__ = ["ReviewedStore"]
