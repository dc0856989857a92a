package hal

var PlaceWaits, Submissions = placeWaits, submissions
