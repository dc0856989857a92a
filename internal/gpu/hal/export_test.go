package hal

const SubmissionMACs = submissionMACs

var PlaceWaits, Submissions = placeWaits, submissions
