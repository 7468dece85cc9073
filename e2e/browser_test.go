//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/neap/neap/e2e/testbed"
)

var (
	desktop = chromedp.EmulateViewport(1360, 860)
	phone   = chromedp.EmulateViewport(390, 800)
)

// page is a tab in a headless Chromium that can resolve no name.
type page struct {
	t   *testing.T
	ctx context.Context
}

// browse opens a URL, or the dashboard at a host and port.
func browse(t *testing.T, address string) page {
	t.Helper()
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	p := page{t, ctx}
	p.do(desktop, chromedp.Navigate(address))
	return p
}

func (p page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

func (p page) until(condition string) {
	p.t.Helper()
	poll := chromedp.Poll[bool](condition, chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(time.Minute))
	if _, err := chromedp.Run(p.ctx, poll); err != nil {
		p.t.Fatalf("waiting for %s: %v", condition, err)
	}
}

// says waits until the first element that a selector finds has some text.
func (p page) says(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`document.querySelector(%q)?.textContent.includes(%q)`, selector, text))
}

// eval returns the value of an expression, as text.
func (p page) eval(expression string) string {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	testbed.Must(p.t, err)
	return value
}

func (p page) holds(condition string) {
	p.t.Helper()
	if p.eval("!!("+condition+")") != "true" {
		p.t.Errorf("%s does not hold", condition)
	}
}

func (p page) click(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`!!document.querySelector(%q)`, selector))
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// fitsScreens checks that nothing is cut off at either width. It saves screenshots if NEAP_SCREENSHOTS names a folder.
func (p page) fitsScreens(name string) {
	p.t.Helper()
	for _, screen := range []struct {
		name string
		size chromedp.Action[chromedp.Void]
	}{{"phone", phone}, {"desktop", desktop}} {
		p.do(screen.size)
		p.holds(`document.documentElement.scrollWidth <= innerWidth && [...document.querySelectorAll('section, td')].every(e => e.scrollWidth <= e.clientWidth + 1)`)
		if dir := os.Getenv("NEAP_SCREENSHOTS"); dir != "" {
			// The dashboard draws its chart anew each second.
			time.Sleep(1200 * time.Millisecond)
			image, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
			testbed.Must(p.t, err)
			testbed.Must(p.t, os.WriteFile(filepath.Join(dir, name+"-"+screen.name+".png"), image, 0o644))
		}
	}
}
