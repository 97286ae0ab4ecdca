package invoker

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"nswatcher/internal/proxy"
	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/fissionexecutor"
)

// failureText is what Fission's router answers to every failure.
const failureText = "error sending request to function"

// fail is the proxy's ErrorHandler.
func (c *call) fail(w http.ResponseWriter, _ *http.Request, err error) {
	answer := c.answerTo(err)
	if answer.Status != proxy.StatusClientClosed {
		slog.WarnContext(c.ctx, "a call to a function failed", "namespace", c.route.Namespace, "function", c.function.Name, "error", err)
	}
	if c.record(answer.Status); !c.conclude(c.outcome) {
		return
	}
	// Fission's router ends these texts without the newline of http.Error.
	answer.SetHeaders(w.Header(), c.request)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(answer.Status)
	_, _ = io.WriteString(w, answer.Text)
}

// answerTo follows Fission's router, but gives the 504 and the 429 that it means to, and reports as 500.
func (c *call) answerTo(err error) proxy.Refusal {
	answer := proxy.Refusal{Status: http.StatusInternalServerError, Text: failureText}
	switch {
	case c.ctx.Err() != nil:
		return *proxy.CallerLeft
	case errors.Is(err, errNoAddress):
		return c.answerWithoutAddress(err)
	case errors.Is(err, errTimedOut):
		answer.Status, answer.Text = http.StatusGatewayTimeout, "no response from function before timeout"
		answer.Cause = proxy.ResponseTimeout.Because("FunctionTimeout")
	case errors.Is(err, errUpgradeRefused):
		answer.Cause = proxy.UpgradeFailed.Because("NotWebSocket")
	case c.outcome == Unreachable:
		answer.Cause = proxy.Unavailable.Because("FunctionUnreachable")
	default:
		answer.Cause = proxy.ConnectionBroken.Because("NoReply")
	}
	return answer
}

func (c *call) answerWithoutAddress(err error) proxy.Refusal {
	answer := proxy.Refusal{Status: http.StatusInternalServerError, Text: failureText, Cause: proxy.Unavailable.Because("NoPod")}
	ours, oursRefused := errors.AsType[*executorclient.RefusedError](err)
	fissions, fissionsRefused := errors.AsType[*fissionexecutor.StatusError](err)
	switch {
	case errors.Is(err, executorclient.ErrNoTurn), fissionsRefused && fissions.IsFull():
		return proxy.Refusal{
			Status: http.StatusTooManyRequests, IsBrief: true, Cause: proxy.ConnectionLimit.Because("ConcurrencyLimit"),
			Text: "nswatcher: all the pods that the function's concurrency allows stayed busy",
		}
	case oursRefused:
		// The message may quote the function's own errors, which are not for its callers.
		answer.Text += ": " + ours.Reason + ", as the Function's Events explain"
		answer.Cause.Details = cmp.Or(ours.Reason, answer.Cause.Details)
	case fissionsRefused && c.Config.debug && fissions.Status < http.StatusInternalServerError:
		answer.Status = fissions.Status
	}
	if c.Config.debug {
		answer.Text = err.Error()
	}
	return answer
}
