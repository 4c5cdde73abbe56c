package result

// A Cell is the result of repl.
type Cell struct {
	Run
	Repl Interpreter `json:"repl"`
}

// An Interpreter is the state of the one that ran a Cell.
type Interpreter struct {
	Name string `json:"name"`
	// Fresh says that this call started it, and Alive that its variables are still there.
	Fresh bool `json:"fresh"`
	Alive bool `json:"alive"`
}
