from cambium.stores.logs import Log as LineLog

__all__ = ["LineLog"]
