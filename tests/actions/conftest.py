from tests.pipelines.bench import bench

__all__ = ["bench"]
