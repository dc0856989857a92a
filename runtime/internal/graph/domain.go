package graph

// Domain is what the rows of a tensor stand for. A placement has a capacity for each, and a batch a number of rows.
type Domain uint8

// The domains.
const (
	Tokens   Domain = iota // a row for each of [Batch.Tokens]
	Selected               // a row for each of [Batch.Selected]
)

// Capacity is the most rows that a domain has in one batch.
func (p *Placement) Capacity(d Domain) int {
	return [...]int{Tokens: p.Tokens, Selected: p.Selected}[d]
}

// Rows is how many rows a domain has in this batch.
func (b *Batch) Rows(d Domain) int {
	return [...]int{Tokens: len(b.Tokens), Selected: len(b.Selected)}[d]
}
