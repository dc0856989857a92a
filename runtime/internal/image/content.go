package image

import "context"

// Content returns the hash of the source, or "" if it cannot be had or the source has changed. A nil Store has none.
func (s *Store) Content(ctx context.Context) string {
	if s == nil {
		return ""
	}
	if s.content == "" {
		_ = s.hash(ctx) // it is good even if it could not be remembered
	}
	if s.checkUnchanged() != nil {
		return ""
	}
	return s.content
}
