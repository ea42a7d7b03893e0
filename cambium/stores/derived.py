from cambium.stores.item_cache import DerivedStore

__all__ = ["DerivedStore"]
