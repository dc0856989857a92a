package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"unicode/utf8"
)

// Lengths are whole pixels, so that no machine rounds them in its own way.
const (
	margin     = 16
	charWidth  = 7 // The viewer chooses the font, so this is a generous mean.
	plotWidth  = 480
	valueWidth = 48
	barHeight  = 11
	rowHeight  = len(peers)*barHeight + 6
)

// colours are the blue and the orange of Okabe and Ito's palette, which colour-blind readers can tell apart.
var colours = [len(peers)]string{"#0072b2", "#e69f00"}

// A canvas gives all panels the same columns and the same scale.
type canvas struct {
	bytes.Buffer
	left int // where the bars start
	most int // the ratio at the end of the axis
}

// draw returns an SVG file with the panels one below another.
func draw(panels []panel) []byte {
	c := canvas{most: 2}
	var modelChars, testChars int
	for _, p := range panels {
		for _, r := range p.rows {
			modelChars = max(modelChars, utf8.RuneCountInString(r.model))
			testChars = max(testChars, utf8.RuneCountInString(r.test))
			for _, ratio := range r.ratios {
				c.most = max(c.most, (ratio.hundredths+99)/100)
			}
		}
	}
	c.left = 2*margin + (modelChars+testChars)*charWidth
	height := 0
	for _, p := range panels {
		height = c.panel(p, height)
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif" font-size="12">
<title>Crown's speed over each peer's</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[3]s</svg>
`, c.left+plotWidth+valueWidth, height, c.Bytes())
}

// panel draws from y down, and returns where it ends.
func (c *canvas) panel(p panel, y int) int {
	c.text(margin, y+28, `font-size="16" font-weight="bold"`, p.title)
	for peer, name := range peers {
		x := c.left + 140*peer
		c.rect(x, y+38, barHeight, barHeight, colours[peer])
		c.text(x+barHeight+5, y+48, "", "over "+name)
	}
	top := y + 58
	bottom := top + len(p.rows)*rowHeight
	for tick := 0; tick <= c.most; tick += (c.most + 9) / 10 {
		c.rect(c.x(100*tick), top, 1, bottom-top, "#ddd")
		c.text(c.x(100*tick), bottom+16, `text-anchor="middle"`, fmt.Sprintf("%d×", tick))
	}
	c.text(c.left+plotWidth/2, bottom+34, `text-anchor="middle"`, "Crown's tokens/s over the peer's; a bar that ends before the black line at 1× is a loss")
	for i, r := range p.rows {
		c.row(r, top+i*rowHeight, i == 0 || r.model != p.rows[i-1].model)
	}
	c.rect(c.x(100)-1, top, 2, bottom-top+4, "#000")
	return bottom + 34 + margin
}

func (c *canvas) row(r row, y int, firstOfModel bool) {
	baseline := y + rowHeight/2 + 4
	if firstOfModel {
		c.rect(margin, y, c.left+plotWidth-margin, 1, "#ddd")
		c.text(margin, baseline, "", r.model)
	}
	c.text(c.left-8, baseline, `text-anchor="end"`, r.test)
	for peer, ratio := range r.ratios {
		if ratio.hundredths == 0 {
			continue
		}
		top, end := y+3+peer*barHeight, c.x(ratio.hundredths)
		c.rect(c.left, top, end-c.left, barHeight, colours[peer])
		style := `font-size="11"`
		if ratio.bold {
			style += ` font-weight="bold"`
		}
		if line := c.x(100); end < line && end+valueWidth > line { // The line would strike the value through.
			end = line
		}
		c.text(end+4, top+barHeight-1, style, fmt.Sprintf("%d.%02d×", ratio.hundredths/100, ratio.hundredths%100))
	}
}

func (c *canvas) x(hundredths int) int { return c.left + hundredths*plotWidth/(100*c.most) }

func (c *canvas) rect(x, y, width, height int, colour string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func (c *canvas) text(x, y int, attributes, s string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" %s>`, x, y, attributes)
	_ = xml.EscapeText(c, []byte(s)) // A buffer's writes do not fail.
	c.WriteString("</text>\n")
}
