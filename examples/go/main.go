// Reads handwritten digits from standard input, each as a line of 64 pixels, and prints the model's answer and its
// probability. Each line has a goroutine and a deadline, and all share one Predictor.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

var timeout = flag.Duration("timeout", time.Minute, "the time that one digit may take")

func read(predictor *Predictor, line string) string {
	var pixels []float32
	for _, word := range strings.Fields(line) {
		pixel, err := strconv.ParseFloat(word, 32)
		if err != nil {
			return err.Error()
		}
		pixels = append(pixels, float32(pixel))
	}
	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	scores, err := predictor.Run(ctx, "images", []int64{1, 8, 8}, pixels)
	if err != nil {
		return err.Error()
	}
	best := 0
	for digit, score := range scores {
		if score > scores[best] {
			best = digit
		}
	}
	return fmt.Sprintf("%d %.5f", best, scores[best])
}

func main() {
	flag.Parse()
	predictor, err := Load(flag.Arg(0))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer predictor.Close()

	// The answers keep the order of the lines, and the queue's length bounds the calls in flight.
	answers := make(chan chan string, 8)
	go func() {
		defer close(answers)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			answer := make(chan string)
			answers <- answer
			go func(line string) { answer <- read(predictor, line) }(lines.Text())
		}
	}()
	for answer := range answers {
		fmt.Println(<-answer)
	}
}
