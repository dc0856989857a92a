package engine

// Ended reports whether all of the reply's choices have.
func (r *Reply) Ended() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open == 0
}
