package lab

// HasEngines says that the chart has the value routes.engine. Without it, every install runs router shards.
const HasEngines = false

// StockEngine is the YAML, for Install.Values, that has router shards call the managed functions.
func StockEngine() string {
	if !HasEngines {
		return ""
	}
	return "routes: {engine: stock}\n"
}
