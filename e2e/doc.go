// Package e2e tests the whole product as people meet it: mostly the demo, in Chromium, by keyboard.
package e2e
