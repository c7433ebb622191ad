BLayerNorm51J
‡?Ë&?