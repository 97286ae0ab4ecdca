// Package chart tests how the chart renders, its schema and its alert rules. It needs no cluster.
package chart
