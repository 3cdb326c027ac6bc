package programhook

// Outcome is what the hook has noted about the last trial. It is zero on a node with another hook.
type Outcome struct {
	// CopyFailed is set if the trial never began, because the datastore's copy was not finished.
	CopyFailed bool
	// NeverServed is set on a server whose API server was not ready at any time in the trial.
	NeverServed bool
	// Returned is set if a server did not start after its fallback, and so has changed its slot once more.
	Returned bool
	// NewerData is set if the datastore was restored. It is the folder that holds the datastore as the trial left it.
	NewerData string
}

// Outcome reads the hook's notes. They last until the next trial is armed.
func (m Machine) Outcome() (outcome Outcome) {
	if m.note("version") == "" {
		return outcome
	}
	outcome.CopyFailed, outcome.Returned = m.note("copying") != "", m.note("returned") != ""
	outcome.NeverServed = m.has(slotsOf(m.hookedProgram())+"/kubeconfig") && m.note("served") == ""
	if m.note("restored") != "" {
		outcome.NewerData = m.note("newer")
	}
	return outcome
}

func (m Machine) note(name string) string {
	program := m.hookedProgram()
	if program == "" {
		return ""
	}
	return m.readLink(slotsOf(program) + "/last-trial/" + name)
}
