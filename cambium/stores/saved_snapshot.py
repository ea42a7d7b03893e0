from cambium.stores.item_cache import WORTH_SAVING
from cambium.stores.item_cache import ItemCache as SavedSnapshot

__all__ = ["WORTH_SAVING", "SavedSnapshot"]
