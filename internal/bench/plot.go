package bench

import (
	"fmt"
	"math"
	"strconv"
)

// The area that a plot's lines are drawn in. The template puts margins around it.
const plotWidth, plotHeight = 440, 200

// The colours stay apart for the colour-blind. An op has the same one in every plot.
var opColours = [numOps]string{"#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#0072b2", "#d55e00", "#d55e00"}

type xy struct{ x, y float64 }

// series is one line of a plot.
type series struct {
	Name, Colour string
	Dashed       bool
	Points       string // For SVG, once laid out.
	Dots         []mark // Of a line so short that it needs them to be seen.
	values       []xy
}

type mark struct {
	X, Y float64
	Text string
}

type plot struct {
	Title, XLabel  string
	Series         []series
	XTicks, YTicks []mark

	logarithmic bool     // On the y axis.
	categories  []string // The names of x = 0, 1, ..., unless x is a quantity.
}

// linearTicks gives round numbers from zero to top or just beyond.
func linearTicks(top float64) []float64 {
	if top <= 0 {
		top = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(top/5)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if top/(step*factor) <= 5 {
			step *= factor
			break
		}
	}
	var ticks []float64
	for i := 0.0; i <= math.Ceil(top/step); i++ {
		ticks = append(ticks, i*step)
	}
	return ticks
}

// logTicks gives round numbers from low or just below to just beyond high.
func logTicks(low, high float64) (ticks []float64) {
	factors := []float64{1, 2, 5}
	if high/low > 1000 {
		factors = factors[:1]
	}
	for power := math.Floor(math.Log10(low)) - 1; ; power++ {
		for _, factor := range factors {
			y := factor * math.Pow(10, power)
			if y <= low {
				ticks = ticks[:0]
			}
			if ticks = append(ticks, y); y > high {
				return ticks
			}
		}
	}
}

func tickText(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 6, 64), 64) // It is a float's own text.
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func tenths(x float64) float64 { return math.Round(x*10) / 10 }

// layOut places the ticks and the lines. A logarithmic plot must have only values above zero.
func (p *plot) layOut() {
	right, low, high := 0.0, math.Inf(1), 0.0
	for _, s := range p.Series {
		for _, v := range s.values {
			right, low, high = max(right, v.x), min(low, v.y), max(high, v.y)
		}
	}
	xTicks, yTicks, scale := linearTicks(right), linearTicks(high), func(y float64) float64 { return y }
	if p.logarithmic && high > 0 {
		yTicks, scale = logTicks(low, high), math.Log10
	}
	if right = xTicks[len(xTicks)-1]; p.categories != nil {
		right = float64(len(p.categories) - 1)
	}
	bottom, top := scale(yTicks[0]), scale(yTicks[len(yTicks)-1])
	across := func(x float64) float64 { return tenths(x / right * plotWidth) }
	down := func(y float64) float64 { return tenths((top - scale(y)) / (top - bottom) * plotHeight) }

	for i, name := range p.categories {
		p.XTicks = append(p.XTicks, mark{X: across(float64(i)), Text: name})
	}
	if p.categories == nil {
		for _, x := range xTicks {
			p.XTicks = append(p.XTicks, mark{X: across(x), Text: tickText(x)})
		}
	}
	for _, y := range yTicks {
		p.YTicks = append(p.YTicks, mark{Y: down(y), Text: tickText(y)})
	}
	for i := range p.Series {
		s := &p.Series[i]
		var points []byte
		for _, v := range s.values {
			points = fmt.Appendf(points, "%v,%v ", across(v.x), down(v.y))
			if len(s.values) <= 8 {
				s.Dots = append(s.Dots, mark{across(v.x), down(v.y), Decimal(v.y)})
			}
		}
		s.Points = string(points)
	}
}
