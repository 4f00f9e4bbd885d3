from inference.atomic import replacing

__all__ = ["replacing"]
