# nswatcher as the tests install it: the defaults, with waits short enough to test.
offboarding: {gracePeriod: 3s, pauseCount: 25}
pruner: {interval: 2s, gracePeriod: 5s}
developerRoles: {enabled: true}
