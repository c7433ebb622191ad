"""The engine on Ray: `data` scores datasets, and `serve` answers requests. They need the extra `caffe2_lite[ray]`."""
