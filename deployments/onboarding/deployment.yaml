name: onboarding
