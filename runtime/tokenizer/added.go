package tokenizer

import "slices"

// readAdded reads how the added tokens are matched: lstrip, rstrip and normalized in tokenizer.json. Only Crown's
// conversions have keys for these.
func (l *loader) readAdded() (normalized map[int32]bool) {
	l.lstrip, l.rstrip = l.idSet("lstrip_token_ids"), l.idSet("rstrip_token_ids")
	if _, stated := l.meta[keyPrefix+"rstrip_token_ids"]; !stated && l.isPhi3() {
		for id, s := range l.tokens {
			added := l.kinds[id] == kindControl || l.kinds[id] == kindDefined
			if added && s != "<unk>" && s != "<s>" && s != "<|endoftext|>" {
				l.rstrip[int32(id)] = true
			}
		}
	}
	return l.idSet("normalized_token_ids")
}

// isPhi3 knows the vocabulary of Phi-3 and Phi-3.5 by its tokens, since a model may be given any name.
func (l *loader) isPhi3() bool {
	return l.algorithm == sentencePiece && slices.Contains(l.tokens, "<|placeholder1|>") && slices.Contains(l.tokens, "<|assistant|>")
}

// indexTokens makes tokens findable by spelling. Of two with one spelling, the lower id is found.
func (l *loader) indexTokens() {
	l.plain = newIndex(l.tokens)
	for id, k := range l.kinds {
		// To WordPiece, a user-defined token's spelling would look like the middle of a word.
		if k == kindNormal || k == kindDefined && l.algorithm != wordPiece {
			l.plain.add(int32(id))
		}
	}
}

// indexAdded makes the control and user-defined tokens findable inside a text. The normalizer must be loaded.
func (l *loader) indexAdded() {
	normalized := l.readAdded()
	for i, s := range l.tokens {
		switch id, k := int32(i), l.kinds[i]; {
		case k == kindControl, k == kindUnknown:
			l.controls.add(s, id)
		case k == kindDefined && normalized[id]:
			l.normalized.add(l.normalize(s), id)
		case k == kindDefined:
			l.defined.add(s, id)
		}
	}
}
