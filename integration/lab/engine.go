package lab

// StockEngine is the YAML, for Install.Values, that has router shards call the managed functions.
const StockEngine = "routes: {engine: stock}\n"
