from tests.judges.conftest import serve, talks

__all__ = ["serve", "talks"]
